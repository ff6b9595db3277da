#pragma once

#include <expat.h>
#include <zip.h>

#include <string>

#include "common/core/error.h"
#include "common/core/shared_library.h"

namespace gpurun {

/// They are opened for the first workbook. Linked, they and OpenSSL would be loaded at every start.
struct LibZip {
  SharedLibrary library{GPURUN_LIBZIP};
  GPURUN_LIBRARY_FUNCTION(zip_open);
  GPURUN_LIBRARY_FUNCTION(zip_discard);
  GPURUN_LIBRARY_FUNCTION(zip_get_num_entries);
  GPURUN_LIBRARY_FUNCTION(zip_stat_index);
  GPURUN_LIBRARY_FUNCTION(zip_name_locate);
  GPURUN_LIBRARY_FUNCTION(zip_fopen_index);
  GPURUN_LIBRARY_FUNCTION(zip_fread);
  GPURUN_LIBRARY_FUNCTION(zip_fclose);
  GPURUN_LIBRARY_FUNCTION(zip_strerror);
  GPURUN_LIBRARY_FUNCTION(zip_file_strerror);
};

struct LibExpat {
  SharedLibrary library{"libexpat.so.1"};
  GPURUN_LIBRARY_FUNCTION(XML_ParserCreate);
  GPURUN_LIBRARY_FUNCTION(XML_ParserFree);
  GPURUN_LIBRARY_FUNCTION(XML_SetUserData);
  GPURUN_LIBRARY_FUNCTION(XML_SetElementHandler);
  GPURUN_LIBRARY_FUNCTION(XML_SetCharacterDataHandler);
  GPURUN_LIBRARY_FUNCTION(XML_SetStartDoctypeDeclHandler);
  GPURUN_LIBRARY_FUNCTION(XML_Parse);
  GPURUN_LIBRARY_FUNCTION(XML_StopParser);
  GPURUN_LIBRARY_FUNCTION(XML_GetErrorCode);
  GPURUN_LIBRARY_FUNCTION(XML_ErrorString);
};

/// One of those two. `file` is the workbook that needs it.
template <typename Library>
const Library& workbook_library(const std::string& file) {
  try {
    static const Library library;
    return library;
  } catch (const Error& error) {
    throw Error(
        {Fault::missing_resource, file,
         "a workbook needs a library that cannot be loaded: " + error.diagnoses().front().cause,
         "install the packages libzip and libexpat (in Debian 12, libzip4 and libexpat1), "
         "or save the sheet as CSV"});
  }
}

}  // namespace gpurun
