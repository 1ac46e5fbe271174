# Reads station, day and rain, with each station's days together and in order.
# Writes each station's longest run of dry days, and the day that ended it.
BEGIN { FS = OFS = "\t" }

function report() {
    print station, longest, last_day
    print "reporter:counter:Weather,stations,1" > "/dev/stderr"
}

$1 != station {
    if (NR > 1) report()
    station = $1
    run = longest = 0
    last_day = "\\N"
}

{
    run = ($3 != "\\N" && $3 == 0) ? run + 1 : 0
    if (run > longest) {
        longest = run
        last_day = $2
    }
}

END { if (NR > 0) report() }
