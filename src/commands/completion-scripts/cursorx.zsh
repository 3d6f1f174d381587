#compdef cursorx
_cursorx() {
  local -a lines
  lines=(${(f)"$(cursorx complete -- "${(@Q)words[2,CURRENT]}" 2> /dev/null)"})
  case $lines[1] in
    :file) compset -P '--*='; _files ;;
    :dir) compset -P '--*='; _files -/ ;;
    *) lines=(${${lines//:/\\:}//$'\t'/:}); _describe cursorx lines ;;
  esac
}
if [[ $funcstack[1] == _cursorx ]]; then _cursorx; else compdef _cursorx cursorx; fi
