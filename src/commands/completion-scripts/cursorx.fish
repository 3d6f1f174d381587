function __cursorx
  set -l word (commandline -ct)
  set -l lines (cursorx complete -- (commandline -opc)[2..] (string unescape -- "$word") 2> /dev/null)
  switch "$lines[1]"
    case :file
      __fish_complete_path $word
    case :dir
      __fish_complete_directories $word
    case '*'
      string join \n -- $lines
  end
end
complete -c cursorx -f -a '(__cursorx)'
