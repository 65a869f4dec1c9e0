# Writes r_survival.json. Run it in this folder, with the packages survival and jsonlite.
library(survival)
table <- function(fit) list(params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))))
eyes <- transform(diabetic, years = ceiling(time / 12))
jsonlite::write_json(list(
  cox_clusters_efron = table(coxph(Surv(years, status) ~ trt + age, eyes, cluster = id)),
  cox_clusters_breslow = table(
    coxph(Surv(years, status) ~ trt + age, eyes, cluster = id, ties = "breslow")
  ),
  # No row enters at an event time, where R and statsmodels differ.
  cox_late_entry = table(coxph(
    Surv(start + 0.25, stop, event) ~ age + transplant + strata(surgery) + offset(year / 10),
    heart, cluster = id
  )),
  clogit_several_cases = table(clogit(case ~ spontaneous + induced + strata(pooled.stratum), infert))
), "r_survival.json", digits = 10, pretty = TRUE)
