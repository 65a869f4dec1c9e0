# Writes r_moderation.json. Needs the packages emmeans, arm and jsonlite.
library(emmeans)

cars <- transform(mtcars, gears = factor(am))
fit <- lm(mpg ~ wt * hp + wt * gears, cars)
trends <- summary(emtrends(fit, ~ hp + gears, "wt", at = list(hp = c(100, 200))), level = 0.9)
gaps <- summary(contrast(emmeans(fit, ~ gears | wt, at = list(wt = c(2, 4))), "trt.vs.ctrl"))
table_of <- function(fit) list(params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))))
linear <- lm(mpg ~ wt * am, data = mtcars)

jsonlite::write_json(list(
  emtrends = list(slope = trends$wt.trend, se = trends$SE,
                  ci_lower = trends$lower.CL, ci_upper = trends$upper.CL),
  "emmeans contrast" = list(slope = gaps$estimate, se = gaps$SE, pvalue = gaps$p.value),
  arm = list(
    center = table_of(arm::standardize(linear)),
    keep = table_of(arm::standardize(linear, binary.inputs = "leave.alone")),
    scale = table_of(arm::standardize(linear, binary.inputs = "full"))),
  iqr = unname(sapply(mtcars[c("wt", "hp")], IQR))
), "r_moderation.json", digits = 15, auto_unbox = TRUE, pretty = TRUE)
