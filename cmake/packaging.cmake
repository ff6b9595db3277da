# What is installed beside the programs, and the packages of it all: `cpack --preset release`.

# They keep the checkout's layout, docs/dev included, which their links rely on. Small images delete
# share/doc.
set(manual "${CMAKE_INSTALL_DATADIR}/gpurun")
install(FILES README.md CHANGELOG.md DESTINATION "${manual}")
install(DIRECTORY configs docs DESTINATION "${manual}" PATTERN runs EXCLUDE)

# gpurun_install_output(FOLDER NAME ARGUMENTS)
# Installs what `gpurun ARGUMENTS` prints as FOLDER/NAME, so that it cannot differ from the program.
function(gpurun_install_output folder name arguments)
  install(DIRECTORY DESTINATION "${folder}")
  install(CODE "
    set(path \"${folder}/${name}\")
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
    cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY \"\${prefix}\")
    message(STATUS \"Installing: \$ENV{DESTDIR}\${path}\")
    execute_process(COMMAND \"$<TARGET_FILE:gpurun>\" ${arguments}
      OUTPUT_FILE \"\$ENV{DESTDIR}\${path}\" COMMAND_ERROR_IS_FATAL ANY)
    file(CHMOD \"\$ENV{DESTDIR}\${path}\" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${path}\")")
endfunction()

gpurun_install_output("${CMAKE_INSTALL_MANDIR}/man1" gpurun.1 "man")
gpurun_install_output("${CMAKE_INSTALL_DATADIR}/bash-completion/completions" gpurun "completion bash")
# Under /usr, Debian's zsh looks only in a folder of its own. The prefix is known when installing.
install(CODE [[
  set(zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES "/usr/?$" AND EXISTS /etc/debian_version)
    set(zsh_folder vendor-completions)
  endif()]])
gpurun_install_output("${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}" _gpurun "completion zsh")

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_PACKAGE_FILE_NAME "gpurun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_CONTACT "The gpurun developers")
set(CPACK_PACKAGE_DESCRIPTION
  "gpurun trains neural networks from a short job file, on the GPUs or CPUs
of one host or many. It uses NVIDIA's driver and libraries where they are
installed, and needs none of them.")
# Whatever the umask of the one who packs.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# mpirun is started and these libraries are opened at run time, so dpkg-shlibdeps cannot know of
# them. Ubuntu's libcurl4t64 provides libcurl4, and so with libzip.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "openmpi-bin, libcurl4, ca-certificates, libwebp7, libtiff6, libzip${zip_abi}, libexpat1")
# Only a `checkpoint.mirror` that is no folder needs it.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS rclone)

include(CPack)
