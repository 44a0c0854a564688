# Records what the survival package answers for the cases of coxph.py: Rscript benchmarks/coxph.R
library(survival)
cases <- list(
  heart = list(heart, Surv(start, stop, event) ~ age + year + surgery + transplant),
  pbc = list(pbc, Surv(time, status == 2) ~ age + edema + log(bili) + log(albumin)),
  lung = list(cancer, Surv(time, status == 2) ~ age + sex + ph.ecog),
  veteran = list(veteran, Surv(time, status) ~ trt + karno + age),
  `veteran, strata` = list(veteran, Surv(time, status) ~ trt + karno + strata(celltype)),
  nwtco = list(nwtco, Surv(edrel, rel) ~ histol + factor(stage) + age),
  mgus2 = list(mgus2, Surv(futime, death) ~ age + sex + hgb),
  `mgus2, in years` = list(mgus2, Surv(ceiling(futime / 12), death) ~ age + sex + hgb),
  retinopathy = list(retinopathy, Surv(futime, status) ~ trt + risk + frailty.gaussian(id)),
  gbsg = list(gbsg, Surv(rfstime, status) ~ hormon + grade + nodes + pgr),
  ovarian = list(ovarian, Surv(futime, fustat) ~ age + rx),
  colon = list(subset(colon, etype == 1), Surv(time, status) ~ sex + obstruct + node4 + extent),
  rotterdam = list(rotterdam, Surv(dtime, death) ~ age + nodes + grade + hormon),
  flchain = list(flchain, Surv(futime, death) ~ age + sex + kappa),
  myeloid = list(myeloid, Surv(futime, death) ~ trt + sex + strata(flt3)),
  cgd = list(cgd, Surv(tstart, tstop, status) ~ age + steroids + propylac + frailty.gaussian(id)),
  kidney = list(kidney, Surv(time, status) ~ age + sex + frailty.gaussian(id)),
  stanford2 = list(stanford2, Surv(time, status) ~ age + t5),
  myeloma = list(myeloma, Surv(entry, futime, death) ~ year),
  `lung, 18 strata` = list(cancer, Surv(time, status == 2) ~ age + sex + strata(inst))
)
record <- function(case) {
  fit <- coxph(case[[2]], case[[1]])
  kept <- !grepl("^gauss", names(coef(fit)))
  curve <- survfit(update(case[[2]], . ~ 1), case[[1]])
  # Kaplan-Meier jumps at each event, so it is read halfway between the event at each decile and the next.
  events <- curve$time[curve$n.event > 0]
  deciles <- quantile(rep(curve$time, curve$n.event), 1:9 / 10, type = 1)
  places <- unique(pmin(match(deciles, events), length(events) - 1))
  read <- summary(curve, times = (events[places] + events[places + 1]) / 2)
  list(events = fit$nevent, coef = as.list(coef(fit)[kept]), se = I(sqrt(diag(fit$var))[kept]),
       times = read$time, survival = read$surv, survival_se = read$std.err)
}
lines <- sprintf('"%s": %s', names(cases), sapply(lapply(cases, record), jsonlite::toJSON, auto_unbox = TRUE, digits = I(5)))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "benchmarks/coxph.json")
