# The peers' side of hierarchical.py, which runs it in a folder that holds hierarchical.cpp:
#
#     Rscript hierarchical.R lme4|lme4-default|tmb DATA FORMULA FAMILY POINTS
#
# Prints the seconds, the log-likelihood, the coefficients and their standard errors. The seconds
# include loading the packages, as ppmle's include its imports.

arguments <- commandArgs(TRUE)
engine <- arguments[1]
data <- read.csv(arguments[2])
formula <- as.formula(arguments[3])
family <- arguments[4]
points <- as.integer(arguments[5])

with_lme4 <- function() {
  if (family == "gaussian") {
    control <- if (engine == "lme4-default") lmerControl() else lmerControl("bobyqa")
    fit <- lmer(formula, data, REML = FALSE, control = control)
  } else {
    tight <- glmerControl("bobyqa", tolPwrss = 1e-13)
    control <- if (engine == "lme4-default") glmerControl() else tight
    fit <- glmer(formula, data, family, control = control, nAGQ = points)
  }
  # With quadrature, lme4 measures the log-likelihood from that of the saturated model.
  saturated <- if (points > 1) sum(dbinom(data$y, data$trials, data$y / data$trials, TRUE)) else 0
  c(logLik(fit) + saturated, fixef(fit), sqrt(diag(as.matrix(vcov(fit)))))
}

with_tmb <- function() {
  if (!file.exists(paste0("hierarchical", .Platform$dynlib.ext))) TMB::compile("hierarchical.cpp")
  dyn.load(TMB::dynlib("hierarchical"))
  parts <- lFormula(update(formula, y ~ .), data, control = lmerControl(check.nobs.vs.nRE = "ignore"))
  terms <- parts$reTrms
  root <- as(terms$Lambdat, "TsparseMatrix")
  scale <- if (family == "gaussian") sd(data$y) else 1
  start <- if (family == "gaussian") qr.solve(parts$X, data$y) else rep(0, ncol(parts$X))
  model <- TMB::MakeADFun(
    list(
      family = family, y = data$y, trials = data$trials, X = parts$X,
      Z = as(Matrix::t(terms$Zt), "TsparseMatrix"), entries = cbind(root@j, root@i, terms$Lind - 1L)
    ),
    list(beta = start, theta = scale * terms$theta, sigma = scale, u = rep(0, nrow(root))),
    map = if (family == "gaussian") list() else list(sigma = factor(NA)),
    random = "u", DLL = "hierarchical", silent = TRUE
  )
  fit <- nlminb(model$par, model$fn, model$gr, control = list(rel.tol = 1e-13, sing.tol = 1e-20))
  table <- summary(TMB::sdreport(model, fit$par), "fixed")
  c(-fit$objective, table[rownames(table) == "beta", ])
}

began <- proc.time()[["elapsed"]]
suppressMessages(library(lme4))
result <- if (engine == "tmb") with_tmb() else with_lme4()
seconds <- proc.time()[["elapsed"]] - began
cat("\n", sprintf("%.15g", c(seconds, result)), "\n")
