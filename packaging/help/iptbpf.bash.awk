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

$1 == "action" { sub(/'\n$/, $4 " '\n", options) }
