# SPDX-License-Identifier: BSD-2-Clause
# Fills zsh's template, the second file, from collect's rows, the first.

function escape(text) {
	gsub(/\[|\]|:/, "\\\\&", text)
	gsub(/'/, "'\\''", text)
	return text
}

function add_option(name, joiner,    action, argument) {
	action = $7 == ":file" ? "_files" : $7 == ":folder" ? "_files -/" : $7 == ":pid" ? "_pids" : ""
	if (!action)
		action = $7 ? "(" $7 ")" : " "
	argument = $6
	gsub(/^\[?=/, "", argument)
	if ($6 ~ /^\[/)
		name = name "=-[" escape($3) "]::" escape(substr(argument, 1, length(argument) - 1)) ":" action
	else if ($6)
		name = name joiner "[" escape($3) "]:" escape(argument) ":" action
	else
		name = name "[" escape($3) "]"
	cases = cases "\t\t'*" name "'\n"
}

NR != FNR {
	printf "%s", /@COMMANDS@/ ? commands : /@CASES@/ ? cases "\t) ;;\n" : $0 "\n"
	next
}

$1 == "command" {
	commands = commands "\t'" $2 ":" escape($3) "'\n"
	cases = cases (cases ? "\t) ;;\n" : "") $2 ")\n\tspecs=(\n"
}

$1 == "option" && $4 && $4 != "-?" { add_option($4, "+") }
$1 == "option" && $5 { add_option($5, "=") }
$1 == "action" { cases = cases "\t); actions+=(" $4 "); specs+=(\n" }
