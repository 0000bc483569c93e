; Installs for the current user. makensis is given VERSION, FOLDER with the files, REMOVALS and OUTPUT.
Target amd64-unicode
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma

!include FileFunc.nsh
!include MUI2.nsh

!define REGISTRATION "Software\Microsoft\Windows\CurrentVersion\Uninstall\Quantlens"
!define FILE_TYPE "Quantlens.Checkpoint"
!define MUI_ICON "..\..\resources\icons\quantlens.ico"
!define MUI_UNICON "${MUI_ICON}"
!define MUI_FINISHPAGE_RUN "$INSTDIR\quantlens.exe"

Name Quantlens
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\Quantlens"
InstallDirRegKey HKCU "${REGISTRATION}" InstallLocation
BrandingText "Quantlens ${VERSION}"

VIProductVersion "${VERSION}.0"
VIAddVersionKey ProductName Quantlens
VIAddVersionKey FileDescription "Quantlens installer"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "GNU General Public License, version 3"

!define MUI_PAGE_CUSTOMFUNCTION_LEAVE RequireOwnFolder
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

!macro FOR_EACH_EXTENSION action
    !insertmacro ${action} .safetensors
    !insertmacro ${action} .sft
    !insertmacro ${action} .gguf
    ; Tells Explorer that associations have changed.
    System::Call 'shell32::SHChangeNotify(i 0x08000000, i 0, p 0, p 0)'
!macroend

; This adds to "Open with", and leaves the default program as it is.
!macro OFFER extension
    WriteRegStr HKCU "Software\Classes\${extension}\OpenWithProgids" "${FILE_TYPE}" ""
!macroend

!macro WITHDRAW extension
    DeleteRegValue HKCU "Software\Classes\${extension}\OpenWithProgids" "${FILE_TYPE}"
    DeleteRegKey /ifempty HKCU "Software\Classes\${extension}\OpenWithProgids"
    DeleteRegKey /ifempty HKCU "Software\Classes\${extension}"
!macroend

; A program that is running can be neither replaced nor deleted.
!macro REQUIRE_CLOSED program
    ${Do}
        ${IfNot} ${FileExists} "$INSTDIR\${program}"
            ${Break}
        ${EndIf}
        ClearErrors
        FileOpen $0 "$INSTDIR\${program}" a
        ${IfNot} ${Errors}
            FileClose $0
            ${Break}
        ${EndIf}
        ${If} ${Cmd} `MessageBox MB_RETRYCANCEL "Please close Quantlens first." /SD IDCANCEL IDCANCEL`
            Abort
        ${EndIf}
    ${Loop}
!macroend

; The package's README.md or LICENSE would replace those of another program, such as ComfyUI.
Function RequireOwnFolder
    ${DirState} "$INSTDIR" $0
    ${If} $0 = 1
    ${AndIfNot} ${FileExists} "$INSTDIR\uninstall-quantlens.exe"
        MessageBox MB_OK "$INSTDIR holds other files. Please choose an empty or new folder." /SD IDOK
        Abort
    ${EndIf}
FunctionEnd

Section
    Call RequireOwnFolder
    !insertmacro REQUIRE_CLOSED quantlens.exe
    !insertmacro REQUIRE_CLOSED quantlens-cli.exe
    ; An earlier version knows best which files are its own.
    ExecWait '"$INSTDIR\uninstall-quantlens.exe" /S _?=$INSTDIR'

    SetOutPath "$INSTDIR"
    File /r "${FOLDER}\*"
    WriteUninstaller "$INSTDIR\uninstall-quantlens.exe"

    ; The shortcuts start in this folder.
    SetOutPath "$PROFILE"
    CreateShortcut "$SMPROGRAMS\Quantlens.lnk" "$INSTDIR\quantlens.exe"
    CreateShortcut "$SMPROGRAMS\Quantlens command line.lnk" "$SYSDIR\cmd.exe" '/k set "PATH=$INSTDIR;%PATH%" && quantlens-cli --help'

    WriteRegStr HKCU "Software\Classes\${FILE_TYPE}" "" "Model checkpoint"
    WriteRegStr HKCU "Software\Classes\${FILE_TYPE}\DefaultIcon" "" "$INSTDIR\quantlens.exe,0"
    WriteRegStr HKCU "Software\Classes\${FILE_TYPE}\shell\open\command" "" '"$INSTDIR\quantlens.exe" "%1"'
    !insertmacro FOR_EACH_EXTENSION OFFER

    WriteRegStr HKCU "${REGISTRATION}" DisplayName Quantlens
    WriteRegStr HKCU "${REGISTRATION}" DisplayVersion "${VERSION}"
    WriteRegStr HKCU "${REGISTRATION}" DisplayIcon "$INSTDIR\quantlens.exe,0"
    WriteRegStr HKCU "${REGISTRATION}" InstallLocation "$INSTDIR"
    WriteRegStr HKCU "${REGISTRATION}" UninstallString '"$INSTDIR\uninstall-quantlens.exe"'
    WriteRegStr HKCU "${REGISTRATION}" QuietUninstallString '"$INSTDIR\uninstall-quantlens.exe" /S'
    WriteRegDWORD HKCU "${REGISTRATION}" NoModify 1
    WriteRegDWORD HKCU "${REGISTRATION}" NoRepair 1
SectionEnd

Section Uninstall
    !insertmacro REQUIRE_CLOSED quantlens.exe
    !insertmacro REQUIRE_CLOSED quantlens-cli.exe
    Delete "$SMPROGRAMS\Quantlens.lnk"
    Delete "$SMPROGRAMS\Quantlens command line.lnk"
    DeleteRegKey HKCU "Software\Classes\${FILE_TYPE}"
    DeleteRegKey HKCU "${REGISTRATION}"
    !insertmacro FOR_EACH_EXTENSION WITHDRAW

    ; Each file by its name, since the user may keep models in this folder.
    !include "${REMOVALS}"
    Delete "$INSTDIR\uninstall-quantlens.exe"
    RMDir "$INSTDIR"
SectionEnd
