# Return the Laplace approximation to the marginal log-likelihood, as a function like loglik.
# The template reads the data, the parameters and the latent variables from three flat vectors.
marginal_likelihood <- function(template, parameter_names, flat) {
  objective <- TMB::MakeADFun(
    flat["known"], flat[c("theta", "effects")],
    random = "effects", DLL = compiled(template), silent = TRUE
  )
  # The modes are found precisely, since differences are taken of the result.
  TMB::newtonOption(objective, grad.tol = 1e-10, step.tol = 1e-12, tol10 = 0, smartsearch = TRUE)
  function(...) {
    values <- lapply(list(...)[parameter_names], function(x) aperm(as.array(x)))
    -c(objective$fn(unlist(values, use.names = FALSE)))
  }
}

# Load the template's library and return its name. It is kept in PPMLE_CACHE, if that is set.
compiled <- function(template) {
  previous <- setwd(tempdir())
  on.exit(setwd(previous))
  writeLines(c(template, R.version.string, format(utils::packageVersion("TMB"))), "key")
  name <- paste0("model", tools::md5sum("key"))
  built <- TMB::dynlib(name)
  kept <- file.path(Sys.getenv("PPMLE_CACHE", tempdir()), "tmb", built)
  if (!file.exists(kept)) {
    message("Compiling the TMB program")
    writeLines(template, paste0(name, ".cpp"))
    TMB::compile(paste0(name, ".cpp"), flags = "-O0 -g0 -w")
    dir.create(dirname(kept), showWarnings = FALSE, recursive = TRUE)
    # Renamed into place, so that another process never finds half a file.
    partial <- tempfile(tmpdir = dirname(kept))
    file.copy(built, partial)
    file.rename(partial, kept)
    message("Compiled.")
  }
  dyn.load(kept)
  name
}
