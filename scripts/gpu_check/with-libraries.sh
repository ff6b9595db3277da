#!/usr/bin/env bash
# In a bundle, starts the program of this script's name on the bundle's libraries and Open MPI.
set -euo pipefail
root=${0%/*/*}
name=${0##*/}

export PATH=$root/bin:$PATH
export LD_LIBRARY_PATH=$root/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export OPAL_PREFIX=$root OPAL_LIBDIR=$root/lib OPAL_SYSCONFDIR=$root/etc
export OPAL_PKGDATADIR=$root/share/openmpi OMPI_MCA_mca_base_component_path=$root/lib/openmpi
export PMIX_PREFIX=$root PMIX_LIBDIR=$root/lib PMIX_PKGLIBDIR=$root/lib/pmix
export PMIX_PKGDATADIR=$root/share/pmix
# The host's plugins are for the host's version of hwloc.
export HWLOC_PLUGINS_PATH=$root/lib/hwloc

program=$root/build/bin/$name
[[ -e $program ]] || program=$root/build/tests/$name
exec "$program" "$@"
