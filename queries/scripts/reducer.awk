# Adds up the counts of each word. Lines with the same word must be neighbours.
BEGIN { FS = OFS = "\t" }

# With "" after it, a word that looks like a number is still compared as text.
$1 "" != word {
    if (NR > 1) print word, total
    word = $1 ""
    total = 0
}

{ total += $2 }

END { if (NR > 0) print word, total }
