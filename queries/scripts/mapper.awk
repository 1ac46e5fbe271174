# Writes each word of its input with a count of 1.
{
    for (at = 1; at <= NF; at++) print $at "\t1"
}
