# The limits are generous, and the tolerances near the rounding error of a sum over rows.
NLMINB_CONTROL <- list(iter.max = 1000, eval.max = 2000, rel.tol = 1e-13, sing.tol = 1e-15)
# These are shares of a parameter's typical step, over which the log-likelihood falls by a half.
GRADIENT_STEP <- 1e-4 # nlminb's own is too short where a parameter is large beside its error
HESSIAN_STEP <- 0.01 # short enough for a quadratic to hold, and long enough to outweigh rounding
RICHARDSON_STEP <- 0.02 # mle2 extrapolates from this step and from half of it
ON_BOUND <- 0.03 # any nearer to a bound, and the differences would come close to crossing it

# Read the data, and for each parameter a start and a typical step.
load_inputs <- function(path) {
  as_double <- function(x) {
    storage.mode(x) <- "double"
    x
  }
  lapply(jsonlite::read_json(path, simplifyVector = TRUE), lapply, as_double)
}

# Put values in the shape of another array.
refill <- function(like, values) replace(like, TRUE, values)

# Return the estimates, their standard errors and the log-likelihood, and the mle2 fit if any.
maximise <- function(loglik, parameters, bounds, data, start, step) {
  owner <- factor(rep(names(start), lengths(start)), names(start))
  pack <- function(parts) unlist(Map(function(like, x) rep_len(x, length(like)), start, parts))
  unpack <- function(x) {
    pieces <- Map(refill, start, split(unname(x), owner))
    do.call(parameters, c(pieces, data))
  }
  loss <- function(x) {
    arguments <- c(unpack(x), data)
    value <- tryCatch(suppressWarnings(do.call(loglik, arguments)), error = function(e) NA)
    if (is.finite(value)) -value else Inf
  }
  x <- pack(start)
  scale <- pack(step)
  limits <- do.call(bounds, data)
  lower <- pack(lapply(limits, `[[`, 1))
  upper <- pack(lapply(limits, `[[`, 2))

  # The second search forgets the curvature that the first has guessed.
  for (round in 1:2) x <- search_from(x, loss, scale, lower, upper)

  # What lies on a bound is fixed there, and gets no standard error.
  inside <- pmin(x - lower, upper - x) > ON_BOUND * scale
  loss_inside <- function(part) loss(replace(x, inside, part))
  mle2 <- polish(loss_inside, x[inside], scale[inside], lower[inside], upper[inside])
  if (!is.null(mle2)) x[inside] <- bbmle::coef(mle2)
  steps <- HESSIAN_STEP * scale
  root <- covariance_root(loss_inside, x[inside], steps[inside], mle2)
  list(
    estimates = unpack(x),
    se = delta_method(unpack, x, steps, inside, root),
    loglik = -loss(x),
    optimiser = if (is.null(mle2)) "nlminb" else "nlminb, mle2",
    mle2 = mle2
  )
}

# Run nlminb in z = (x - origin) / scale, so that the parameters' units do not matter.
search_from <- function(origin, loss, scale, lower, upper) {
  point <- function(z) pmin(pmax(origin + scale * z, lower), upper)
  at_origin <- loss(origin)
  # This is never near 0, as the tolerance is relative.
  objective <- function(z) loss(point(z)) - at_origin - 1
  # A central difference, or a one-sided one where the loss is infinite on the other side.
  derivative <- function(i, z) {
    trials <- list(replace(z, i, z[i] - GRADIENT_STEP), z, replace(z, i, z[i] + GRADIENT_STEP))
    values <- c(objective(trials[[1]]), NA, objective(trials[[3]]))
    if (any(is.infinite(values))) values[2] <- objective(z)
    ends <- range(which(is.finite(values)))
    distance <- (point(trials[[ends[2]]])[i] - point(trials[[ends[1]]])[i]) / scale[i]
    if (distance > 0) diff(values[ends]) / distance else 0
  }
  gradient <- function(z) vapply(seq_along(z), derivative, 0, z = z)
  found <- nlminb(
    0 * origin, objective, gradient,
    lower = (lower - origin) / scale, upper = (upper - origin) / scale, control = NLMINB_CONTROL
  )
  point(found$par)
}

# Return a fit by bbmle::mle2 that starts at x, or NULL if that is not installed or fails.
polish <- function(loss, x, scale, lower, upper) {
  if (length(x) == 0 || !requireNamespace("bbmle", quietly = TRUE)) {
    return(NULL)
  }
  bbmle::parnames(loss) <- names(x)
  differences <- list(d = 0, eps = RICHARDSON_STEP * scale, zero.tol = Inf, r = 2)
  tryCatch(
    suppressWarnings(bbmle::mle2(
      loss, x,
      optimizer = "nlminb", vecpar = TRUE, lower = lower, upper = upper, scale = 1 / scale,
      hessian.opts = differences
    )),
    error = function(e) NULL
  )
}

# Return a square root of the covariance, in units of the steps; NA if x is no strict maximum.
covariance_root <- function(loss, x, steps, mle2) {
  information <- function() {
    if (!is.null(mle2)) {
      return(mle2@details$hessian * outer(steps, steps))
    }
    loss_in_steps <- function(z) loss(x + steps * z)
    optimHess(0 * steps, loss_in_steps, control = list(ndeps = rep(1, length(steps))))
  }
  tryCatch(solve(chol(information())), error = function(e) diag(NA_real_, length(x)))
}

# Carry the covariance of x[inside] to the parameters, and return their standard errors.
delta_method <- function(unpack, x, steps, inside, root) {
  estimates <- unpack(x)
  slope <- function(i) {
    h <- replace(0 * x, i, steps[i])
    (unlist(unpack(x + h)) - unlist(unpack(x - h))) / 2
  }
  flat <- unlist(estimates)
  slopes <- matrix(vapply(which(inside), slope, flat), length(flat))
  se <- sqrt(rowSums((slopes %*% root)^2))
  se <- replace(se, se == 0, NA)
  owner <- rep(seq_along(estimates), lengths(estimates))
  Map(refill, estimates, split(se, owner))
}
