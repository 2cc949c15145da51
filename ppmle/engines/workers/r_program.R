# Runs an exported R program: Rscript r_program.R SOURCE
# Or evaluates a user's function:  Rscript r_program.R SOURCE =FUNCTION
arguments <- commandArgs(trailingOnly = TRUE)

as_double <- function(x) {
  storage.mode(x) <- "double"
  x
}
write_answer <- function(x, path) {
  jsonlite::write_json(x, path, digits = I(17), auto_unbox = TRUE, na = "string")
}
# Flatten each array with its last axis fastest, as NumPy does.
by_rows <- function(arrays) {
  lapply(arrays, function(x) c(aperm(as.array(replace(x, is.na(x), NaN)))))
}

# Return the function of that name, or the only function if the name is empty.
chosen_function <- function(program, name) {
  found <- Filter(function(n) is.function(program[[n]]), ls(program))
  if (!nzchar(name) && length(found) == 1) name <- found
  if (!name %in% found) stop("name one of its functions with function=: ", toString(found))
  program[[name]]
}

# An error at some points marks them as outside the support; one at all of them is a fault.
densities <- function(loglik, points, data, lenient) {
  values <- lapply(points, function(point) {
    offered <- c(lapply(point, as_double), data)
    accepted <- names(formals(loglik))
    taken <- offered[names(offered) %in% accepted | identical(accepted, "...")]
    tryCatch(sum(suppressWarnings(do.call(loglik, taken))), error = identity)
  })
  failed <- vapply(values, inherits, TRUE, "error")
  if (length(values) && all(failed) && !lenient) stop(values[[1]])
  values <- as.numeric(replace(values, failed, -Inf))
  replace(values, is.na(values), -Inf)
}

timed_fit <- function(program, loglik, inputs) {
  requireNamespace("bbmle", quietly = TRUE) # loading it is set-up, not fitting
  timing <- system.time(fit <- with(inputs, {
    program$maximise(loglik, program$parameters, program$bounds, data, start, axes)
  }))
  list(
    estimates = by_rows(fit$estimates),
    se = by_rows(fit$se),
    seconds = timing[["elapsed"]],
    loglik = fit$loglik,
    optimiser = paste0(if (!is.null(program$marginal)) "TMB, ", fit$optimiser)
  )
}

main <- function() {
  job <- jsonlite::read_json("job.json", simplifyVector = TRUE, simplifyDataFrame = FALSE)
  program <- new.env(parent = globalenv())
  ported <- length(arguments) > 1
  sys.source(arguments[1], program, chdir = ported)
  if (ported) {
    data <- lapply(job$data, as_double)
    loglik <- chosen_function(program, sub("^=", "", arguments[2]))
  } else {
    inputs <- program$load_inputs(paste0(arguments[1], ".json"))
    data <- inputs$data
    integrates <- job$fit && !is.null(program$marginal)
    loglik <- if (integrates) program$marginal(inputs) else program$loglik
  }
  write_answer(densities(loglik, job$points, data, isTRUE(job$lenient)), "densities.json")
  if (job$fit) write_answer(timed_fit(program, loglik, inputs), "fit.json")
}

tryCatch(main(), error = function(e) {
  message(gsub("\\s+", " ", conditionMessage(e)))
  quit(status = 1)
})
