# What is installed beside the programs, and the packages of it all: `cpack --preset release`.

# They keep the checkout's layout, which their links rely on. Small images delete share/doc.
set(manual "${CMAKE_INSTALL_DATADIR}/gpurun")
install(FILES README.md DESTINATION "${manual}")
install(DIRECTORY configs docs DESTINATION "${manual}" PATTERN runs EXCLUDE)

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
# mpirun is started, not linked, so dpkg-shlibdeps cannot know of it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)

include(CPack)
