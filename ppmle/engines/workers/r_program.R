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
by_rows <- function(arrays) {
  lapply(arrays, function(x) c(aperm(as.array(replace(x, is.na(x), NaN)))))
}

only_function <- function(program, name) {
  found <- Filter(function(n) is.function(program[[n]]), ls(program))
  if (!nzchar(name) && length(found) == 1) name <- found
  if (!name %in% found) stop("name one of its functions with function=: ", toString(found))
  program[[name]]
}

main <- function() {
  job <- jsonlite::read_json("job.json", simplifyVector = TRUE, simplifyDataFrame = FALSE)
  program <- new.env(parent = globalenv())
  ported <- length(arguments) > 1
  sys.source(arguments[1], program, chdir = ported)
  if (ported) {
    data <- lapply(job$data, as_double)
    loglik <- only_function(program, sub("^=", "", arguments[2]))
  } else {
    inputs <- program$load_inputs(paste0(arguments[1], ".json"))
    data <- inputs$data
    loglik <- program$loglik
  }
  values <- lapply(job$points, function(point) {
    offered <- c(lapply(point, as_double), data)
    taken <- offered[names(offered) %in% names(formals(loglik))]
    tryCatch(sum(suppressWarnings(do.call(loglik, taken))), error = identity)
  })
  failed <- vapply(values, inherits, TRUE, "error")
  if (length(values) && all(failed) && !isTRUE(job$lenient)) stop(values[[1]])
  values <- as.numeric(replace(values, failed, -Inf))
  write_answer(replace(values, is.na(values), -Inf), "densities.json")
  if (job$fit) {
    requireNamespace("bbmle", quietly = TRUE)  # loading it is set-up, not fitting
    seconds <- system.time(
      fit <- do.call(program$maximise, c(loglik, program$parameters, program$bounds, inputs))
    )[["elapsed"]]
    answer <- list(estimates = by_rows(fit$estimates), se = by_rows(fit$se), seconds = seconds)
    write_answer(c(answer, fit[c("loglik", "optimiser")]), "fit.json")
  }
}

tryCatch(main(), error = function(e) {
  message(gsub("\\s+", " ", conditionMessage(e)))
  quit(status = 1)
})
