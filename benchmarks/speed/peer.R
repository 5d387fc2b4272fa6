# Times bnlearn. Its arguments and its output are those of Peer.java.
suppressMessages(library(bnlearn))
arguments <- commandArgs(trailingOnly = TRUE)
width <- as.integer(arguments[2]) + 1
cells <- readBin(arguments[1], "double", file.size(arguments[1]) / 4, size = 4, endian = "little")
whole <- as.data.frame(matrix(as.integer(cells), ncol = width, byrow = TRUE))
learner <- if (arguments[3] == "nb") naive.bayes else tree.bayes
as_factors <- function(frame) as.data.frame(lapply(frame, factor))
cpu_seconds <- function(job) sum(system.time(job)[c("user.self", "sys.self")])
strings <- arguments[4] == "strings"
rows <- 4000
rates <- c(0, 0)
repeat {
  data <- whole[1:rows, ]
  data <- if (strings) as.data.frame(lapply(data, function(x) paste0("level", x))) else as_factors(data)
  building <- if (strings) cpu_seconds(data <- as_factors(data)) else 0
  fit <- cpu_seconds(model <- bn.fit(learner(data, names(data)[width]), data, method = "bayes"))
  scoring <- cpu_seconds(predict(model, data, prob = TRUE))
  rates <- pmax(rates, rows / (building + pmax(c(fit, scoring), 0.01)))
  if (rows == nrow(whole) || fit + scoring > 1) break
  rows <- min(nrow(whole), rows * 4)
}
cat(rates, "\n")
