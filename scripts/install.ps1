<#
.SYNOPSIS
Installs or upgrades cursorx on Windows. It changes one file, and only after the new one has been verified and has run.

.PARAMETER Release
The folder or URL that holds a release's archives and SHA256SUMS. CURSORX_RELEASE stands in for it.

.NOTES
cursorx goes to CURSORX_INSTALL_DIR, or else to .local\bin in your user folder.
#>
param([string] $Release)

# It throws and never exits, since through `iex` an exit would close the user's window.
function Install-Cursorx([string] $Release, [string] $ScriptFolder) {
  $ErrorActionPreference = 'Stop'
  # The progress bar slows a download tenfold in Windows PowerShell.
  $ProgressPreference = 'SilentlyContinue'
  # The release build fills this in.
  $published_at=''
  $archive = 'cursorx-windows-x64.zip'

  function Stop-Install([string] $Cause) { throw "cursorx was not installed: $Cause" }

  # Copies a file of the release into the scratch folder, and gives its path there.
  function Get-ReleaseFile([string] $Name) {
    $copy = Join-Path $scratch $Name
    try {
      if ($Release -match '^https?://') {
        [IO.File]::WriteAllBytes($copy, (Invoke-WebRequest -UseBasicParsing "$Release/$Name").RawContentStream.ToArray())
      } else {
        Copy-Item -LiteralPath (Join-Path $Release $Name) -Destination $scratch
      }
    } catch { Stop-Install "cannot get $Release/$Name. $_" }
    $copy
  }

  $beside = if ($ScriptFolder -and (Test-Path -LiteralPath (Join-Path $ScriptFolder 'SHA256SUMS'))) { $ScriptFolder }
  $Release = $Release, $env:CURSORX_RELEASE, $published_at, $beside | Where-Object { $_ } | Select-Object -First 1
  if (-not $Release) { Stop-Install "name the release's folder or URL: install.ps1 RELEASE" }
  $Release = $Release.TrimEnd('/')

  $folder = if ($env:CURSORX_INSTALL_DIR) { $env:CURSORX_INSTALL_DIR } else { [IO.Path]::Combine($HOME, '.local', 'bin') }
  $folder = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($folder)
  $program = Join-Path $folder 'cursorx.exe'
  if (Test-Path -LiteralPath $program -PathType Container) { Stop-Install "$program is a folder." }
  # Beside the destination, so that the last step is a rename.
  $scratch = Join-Path $folder ".cursorx.$([Guid]::NewGuid())"
  try { [void] [IO.Directory]::CreateDirectory($scratch) }
  catch { Stop-Install "cannot write to $folder. Set CURSORX_INSTALL_DIR to another folder." }

  try {
    $listing = Get-Content -LiteralPath (Get-ReleaseFile 'SHA256SUMS')
    $expected = $listing -match "^[0-9a-f]{64} [ *]$([Regex]::Escape($archive))$" -replace ' .*'
    if (-not $expected) { Stop-Install "$Release/SHA256SUMS lists no $archive." }
    $zip = Get-ReleaseFile $archive
    $actual = (Get-FileHash -LiteralPath $zip -Algorithm SHA256).Hash.ToLower()
    if ($actual -ne $expected) { Stop-Install "the checksum of $archive is $actual, not $expected." }

    Add-Type -AssemblyName System.IO.Compression.FileSystem
    try { [IO.Compression.ZipFile]::ExtractToDirectory($zip, $scratch) } catch { Stop-Install "cannot unpack $archive." }
    $new = [IO.Path]::Combine($scratch, 'cursorx-windows-x64', 'cursorx.exe')
    $version = try { & $new --version } catch { $null }
    if (-not $version -or $LASTEXITCODE -ne 0) { Stop-Install 'the windows-x64 build does not run here.' }

    # Windows lets a running program be renamed, but neither replaced nor deleted.
    $old = "$scratch.old"
    try {
      if (Test-Path -LiteralPath $program) { [IO.File]::Move($program, $old) }
      [IO.File]::Move($new, $program)
    } catch {
      if (Test-Path -LiteralPath $old) { [IO.File]::Move($old, $program) }
      Stop-Install "cannot replace $program. $_"
    }
  } finally {
    Remove-Item -LiteralPath $scratch -Recurse -Force -ErrorAction SilentlyContinue
  }
  # One that still runs stays until the next upgrade.
  Get-ChildItem -LiteralPath $folder -Force -Filter '.cursorx.*.old' | Remove-Item -Force -ErrorAction SilentlyContinue

  "Installed cursorx $version at $program"
  if ($env:PATH.Split([IO.Path]::PathSeparator).TrimEnd('\', '/') -notcontains $folder) { "Add $folder to your PATH." }
  'To add it to Pi and OpenCode, or to update it there, run: cursorx install'
}

# Nothing runs before this line, so a download of the script that was cut short does nothing.
Install-Cursorx $Release $PSScriptRoot
