# SPDX-License-Identifier: BSD-2-Clause
# Fills the manual's template, the second file, from collect's rows, the first.

function roff(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	return "\\&" text
}

function add(line) {
	manual = manual line "\n"
}

NR != FNR {
	sub(/@VERSION@/, version)
	printf "%s", $0 == "@COMMANDS@" ? manual : $0 "\n"
	next
}

$1 == "command" { add(".SH \"IPTBPF " toupper($2) "\"") }
$1 == "usage" { add(".B " roff($3) "\n.br") }
$1 == "heading" { add(".SS " roff(substr($3, 1, length($3) - 1))) }
$1 == "text" { add(".PP\n" roff($3)) }
$1 == "literal" { add(".EX\n" roff($3) "\n.EE") }
$1 == "action" { add(".TP\n.B " $4 "\n" roff($3)) }
$1 == "option" && $5 !~ /^--(help|usage)$/ {
	add(".TP\n\\fB" roff($4 ($4 && $5 ? ", " : "") $5) "\\fI" roff($6) "\\fR\n" roff($3))
}
