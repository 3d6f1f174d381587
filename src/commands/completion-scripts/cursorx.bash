_cursorx() {
  # Bash cuts a word at = and @, so the line is split again. Without -r, read undoes backslashes.
  local words line before=${COMP_LINE:0:COMP_POINT}
  read -a words <<< "$before"
  [[ $before == *[^\\]' ' ]] && words+=("")
  local word=${words[${#words[@]} - 1]}
  COMPREPLY=()
  while IFS=$'\t' read -r line _; do
    case $line in
      :file) compopt -o default 2> /dev/null ;;
      :dir) compopt -o dirnames 2> /dev/null ;;
      *)
        [[ $word == *[=:]* ]] && line=${line#"${word%"${word##*[=:]}"}"}
        [[ $word == *@* && $COMP_WORDBREAKS == *@* ]] && line=@${line##*@}
        printf -v line %q "$line"
        COMPREPLY+=("$line")
        ;;
    esac
  done < <(cursorx complete -- "${words[@]:1}" 2> /dev/null)
}
complete -F _cursorx cursorx
