# Read the data, and for each parameter a start and a typical step.
load_inputs <- function(path) {
  as_double <- function(x) {
    storage.mode(x) <- "double"
    x
  }
  lapply(jsonlite::read_json(path, simplifyVector = TRUE), lapply, as_double)
}

# Return the estimates, their standard errors and the log-likelihood, and the mle2 fit if any.
maximise <- function(loglik, parameters, bounds, data, start, step) {
  owner <- factor(rep(names(start), lengths(start)), names(start))
  pack <- function(parts) unlist(Map(function(like, x) rep_len(x, length(like)), start, parts))
  refill <- function(like, values) replace(like, TRUE, values)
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

  # The search is in steps from where it starts; a second one forgets the curvature of the first.
  for (round in 1:2) {
    place <- function(z) pmin(pmax(x + scale * z, lower), upper)
    height <- loss(x)
    rise <- function(z) loss(place(z)) - height - 1 # never near 0, as the tolerance is relative
    # nlminb's own differences are too short where a parameter is large beside its error.
    slope <- function(z) vapply(seq_along(z), function(i) {
      ends <- list(replace(z, i, z[i] - 1e-4), z, replace(z, i, z[i] + 1e-4))
      heights <- c(rise(ends[[1]]), NA, rise(ends[[3]]))
      if (any(is.infinite(heights))) heights[2] <- rise(z)
      used <- range(which(is.finite(heights)))
      run <- (place(ends[[used[2]]])[i] - place(ends[[used[1]]])[i]) / scale[i]
      if (run > 0) diff(heights[used]) / run else 0
    }, 0)
    found <- nlminb(
      0 * x, rise, slope, lower = (lower - x) / scale, upper = (upper - x) / scale,
      control = list(iter.max = 1000, eval.max = 2000, rel.tol = 1e-13, sing.tol = 1e-15)
    )
    x <- place(found$par)
  }

  # What lies on a bound is held there, and gets no standard error.
  inside <- pmin(x - lower, upper - x) > 0.03 * scale
  loss_inside <- function(part) loss(replace(x, inside, part))
  mle2 <- NULL
  if (any(inside) && requireNamespace("bbmle", quietly = TRUE)) {
    bbmle::parnames(loss_inside) <- names(x)[inside]
    mle2 <- tryCatch(error = function(e) NULL, suppressWarnings(bbmle::mle2(
      loss_inside, x[inside], optimizer = "nlminb", vecpar = TRUE,
      lower = lower[inside], upper = upper[inside], scale = 1 / scale[inside],
      hessian.opts = list(d = 0, eps = 0.02 * scale[inside], zero.tol = Inf, r = 2)
    )))
  }
  if (!is.null(mle2)) x[inside] <- bbmle::coef(mle2)
  steps <- 0.01 * scale[inside]
  root <- tryCatch(error = function(e) diag(NA_real_, sum(inside)), {
    information <- if (is.null(mle2)) {
      near <- function(z) loss_inside(x[inside] + steps * z)
      optimHess(0 * steps, near, control = list(ndeps = rep(1, length(steps))))
    } else {
      mle2@details$hessian * outer(steps, steps)
    }
    solve(chol(information))
  })
  estimates <- unpack(x)
  slopes <- vapply(which(inside), function(i) {
    h <- replace(0 * x, i, 0.01 * scale[i])
    (unlist(unpack(x + h)) - unlist(unpack(x - h))) / 2
  }, unlist(estimates))
  se <- sqrt(rowSums((matrix(slopes, length(unlist(estimates))) %*% root)^2))
  se <- split(replace(se, se == 0, NA), rep(seq_along(estimates), lengths(estimates)))
  list(
    estimates = estimates, se = Map(refill, estimates, se),
    loglik = -loss(x), optimiser = if (is.null(mle2)) "nlminb" else "nlminb, mle2", mle2 = mle2
  )
}
