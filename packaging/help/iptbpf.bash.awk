# SPDX-License-Identifier: BSD-2-Clause
# Fills bash's template, the second file, from collect's rows, the first.

NR != FNR {
	sub(/@COMMANDS@/, commands)
	if (/@OPTIONS@/)
		printf "%s", options
	else
		printf "%s", /@VALUES@/ ? values : $0 "\n"
	next
}

$1 == "command" {
	commands = commands $2 " "
	options = options "\t\t[" $2 "]=''\n"
}

$1 == "option" {
	sub(/'\n$/, $5 " '\n", options)
	if ($6 ~ /^=/)
		values = values "\t\t['" $2 " " $5 "']='" $7 "'" ($4 ? " ['" $2 " " $4 "']='" $7 "'" : "") "\n"
}

# A command that takes actions lists them under such a heading, one a line.
$1 == "heading" { heading = $3 }
$1 == "literal" && heading == "Actions:" && match($3, /^[a-z]+/) {
	sub(/'\n$/, substr($3, 1, RLENGTH) " '\n", options)
}
