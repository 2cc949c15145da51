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
  unpack <- function(x) {
    pieces <- Map(function(like, piece) replace(like, TRUE, piece), start, split(unname(x), owner))
    do.call(parameters, c(pieces, data))
  }
  loss <- function(x) {
    value <- tryCatch(suppressWarnings(do.call(loglik, c(unpack(x), data))), error = function(e) NA)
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
    found <- nlminb(
      0 * x, function(z) loss(place(z)) - height - 1,
      lower = (lower - x) / scale, upper = (upper - x) / scale,
      control = list(iter.max = 1000, eval.max = 2000, rel.tol = 1e-13)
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
      optimHess(0 * steps, function(z) loss_inside(x[inside] + steps * z), control = list(ndeps = 1 + 0 * steps))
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
    estimates = estimates, se = Map(function(like, piece) replace(like, TRUE, piece), estimates, se),
    loglik = -loss(x), optimiser = if (is.null(mle2)) "nlminb" else "nlminb, mle2", mle2 = mle2
  )
}
