# Writes the files of this folder: Rscript write.R
# The table is the first 20 flowers of each species in R's iris data.
flowers <- iris[c(1:20, 51:70, 101:120), ]
write.csv(flowers, "write.csv.csv")
write.csv2(flowers, "write.csv2.csv")
write.csv2(flowers, "write.csv2-no-row-names.csv", row.names = FALSE)
write.table(flowers, "write.table.txt")
write.table(flowers, "write.table-tabs-commas.txt", sep = "\t", dec = ",")
write.table(flowers, "write.table-no-quotes.txt", sep = "\t", quote = FALSE)
capture.output(print(flowers), file = "print.txt")

# write.table puts a backslash before a quote, where write.csv doubles it.
flowers$note <- c('5" pot', "dry, small", "", 'said "fine"')
write.table(flowers, "write.table-quotes-in-text.txt")
write.csv(flowers, "write.csv-quotes-in-text.csv")
