# The limits are generous, and the tolerances near the rounding error of a sum over rows.
NLMINB_CONTROL <- list(iter.max = 1000, eval.max = 2000, rel.tol = 1e-13, sing.tol = 1e-15)
# These are shares of an axis, over which the log-likelihood falls by a half.
GRADIENT_STEP <- 1e-4 # nlminb's own is too short where a parameter is large beside its error
HESSIAN_STEP <- 0.01 # short enough for a quadratic to hold, and long enough to outweigh rounding
RICHARDSON_STEP <- 0.02 # mle2 extrapolates from this step and from half of it
ON_BOUND <- 0.03 # any nearer to a bound, and the differences would come close to crossing it

# Read the data, the starting values, and the axes along which to search.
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
# The axes keep the parameters' units from mattering. Each is a row of every parameter's array.
maximise <- function(loglik, parameters, bounds, data, start, axes) {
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
  axes <- do.call(cbind, lapply(axes, matrix, nrow = length(x)))
  limits <- do.call(bounds, data)
  lower <- pack(lapply(limits, `[[`, 1))
  upper <- pack(lapply(limits, `[[`, 2))

  # The second search forgets the curvature that the first has guessed.
  for (round in 1:2) x <- search_from(x, loss, axes, lower, upper)

  # What lies on a bound is fixed there, and gets no standard error.
  on_bound <- abs(t(axes)) * ON_BOUND >= pmin(x - lower, upper - x) & t(axes) != 0
  axes <- axes[colSums(on_bound) == 0, , drop = FALSE]
  box <- box_along(axes, x, lower, upper)
  origin <- x
  point <- function(z) pmin(pmax(origin + c(z %*% axes), lower), upper)
  z <- setNames(numeric(nrow(axes)), sprintf("z%d", seq_len(nrow(axes))))
  mle2 <- polish(function(z) loss(point(z)), z, box$lower, box$upper)
  if (!is.null(mle2)) z <- bbmle::coef(mle2)
  x <- point(z)
  root <- covariance_root(function(z) loss(point(z)), z, mle2)
  list(
    estimates = unpack(x),
    se = delta_method(unpack, x, HESSIAN_STEP * axes, root),
    loglik = -loss(x),
    optimiser = if (is.null(mle2)) "nlminb" else "nlminb, mle2",
    mle2 = mle2
  )
}

# Return the bounds on z in origin + z axes. What may meet a bound has an axis to itself.
box_along <- function(axes, origin, lower, upper) {
  box <- list(lower = rep(-Inf, nrow(axes)), upper = rep(Inf, nrow(axes)))
  for (j in which(colSums(axes != 0) == 1)) {
    i <- which(axes[, j] != 0)
    ends <- (c(lower[j], upper[j]) - origin[j]) / axes[i, j]
    box$lower[i] <- max(box$lower[i], min(ends))
    box$upper[i] <- min(box$upper[i], max(ends))
  }
  box
}

# Run nlminb along the rows of axes.
search_from <- function(origin, loss, axes, lower, upper) {
  box <- box_along(axes, origin, lower, upper)
  point <- function(z) pmin(pmax(origin + c(z %*% axes), lower), upper)
  at_origin <- loss(origin)
  # This is never near 0, as the tolerance is relative.
  objective <- function(z) loss(point(z)) - at_origin - 1
  # A central difference, or a one-sided one where the loss is infinite on the other side.
  derivative <- function(i, z) {
    along <- pmin(pmax(z[i] + c(-1, 0, 1) * GRADIENT_STEP, box$lower[i]), box$upper[i])
    trials <- lapply(along, function(value) replace(z, i, value))
    values <- c(objective(trials[[1]]), NA, objective(trials[[3]]))
    if (any(is.infinite(values))) values[2] <- objective(z)
    ends <- range(which(is.finite(values)))
    distance <- diff(along[ends])
    if (distance > 0) diff(values[ends]) / distance else 0
  }
  gradient <- function(z) vapply(seq_along(z), derivative, 0, z = z)
  found <- nlminb(
    numeric(length(origin)), objective, gradient,
    lower = box$lower, upper = box$upper, control = NLMINB_CONTROL
  )
  point(found$par)
}

# Return a fit by bbmle::mle2 that starts at x, or NULL if that is not installed or fails.
polish <- function(loss, x, lower, upper) {
  if (length(x) == 0 || !requireNamespace("bbmle", quietly = TRUE)) {
    return(NULL)
  }
  bbmle::parnames(loss) <- names(x)
  differences <- list(d = 0, eps = RICHARDSON_STEP, zero.tol = Inf, r = 2)
  tryCatch(
    suppressWarnings(bbmle::mle2(
      loss, x,
      optimizer = "nlminb", vecpar = TRUE, lower = lower, upper = upper,
      hessian.opts = differences
    )),
    error = function(e) NULL
  )
}

# Return a square root of the covariance, in units of the steps; NA if x is no strict maximum.
covariance_root <- function(loss, x, mle2) {
  information <- function() {
    steps <- list(ndeps = rep(HESSIAN_STEP, length(x)))
    hessian <- if (is.null(mle2)) optimHess(x, loss, control = steps) else mle2@details$hessian
    hessian * HESSIAN_STEP^2
  }
  tryCatch(solve(chol(information())), error = function(e) diag(NA_real_, length(x)))
}

# Carry a covariance along the rows of steps to the parameters, and return their standard errors.
delta_method <- function(unpack, x, steps, root) {
  estimates <- unpack(x)
  slope <- function(i) (unlist(unpack(x + steps[i, ])) - unlist(unpack(x - steps[i, ]))) / 2
  flat <- unlist(estimates)
  slopes <- matrix(vapply(seq_len(nrow(steps)), slope, flat), length(flat))
  se <- sqrt(rowSums((slopes %*% root)^2))
  se <- replace(se, se == 0, NA)
  owner <- rep(seq_along(estimates), lengths(estimates))
  Map(refill, estimates, split(se, owner))
}
