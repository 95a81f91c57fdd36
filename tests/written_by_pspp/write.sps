* Writes the files of this folder, from made-up data: pspp write.sps.
DATA LIST LIST /town (A12) remark (A600) x (F4.1) freq (F2) g (F1).
BEGIN DATA
Lyon a 1.5 3 1
Metz b 2.5 1 1
Nice c 4.0 2 1
Pau d 5.5 1 2
Sens e 6.0 4 2
Vire f 8.5 2 2
END DATA.
WEIGHT BY freq.
SAVE OUTFILE='weighted.sav'.
SAVE OUTFILE='weighted.zsav' /ZCOMPRESSED.
EXPORT OUTFILE='weighted.por' /DROP=remark.
