# tenon_generate_registry(FILE ROOT) writes the source that lists Tenon's operators. It finds them
# by the last lines of their files under ROOT/common/ops: see common/dispatch/define.h.
#
# An operator needs only its reference to link. If x86 or CUDA has no file of the same name yet, the
# operator gets an empty kernel table there, which the tests then report.
function(tenon_generate_registry file root)
  file(GLOB sources RELATIVE ${root}/common CONFIGURE_DEPENDS ${root}/common/ops/*/*.cpp)
  set(operators)
  set(checks)
  set(empty_tables)
  set(tables_x86 "x86, Isa::sse4" "x86, Isa::avx2" "x86, Isa::avx512")
  set(tables_cuda cuda)
  foreach(source IN LISTS sources)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/common/${source})
    cmake_path(REMOVE_EXTENSION source OUTPUT_VARIABLE stem)
    string(REGEX REPLACE "ops/(.*)/.*" "\\1" family ${source})
    file(STRINGS ${root}/common/${source} lines REGEX "^template struct tenon::detail::Defined<")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE ".*<tenon::(.*)>.*" "\\1" op "${line}")
      list(APPEND operators ${op})
      string(APPEND checks "static_assert(std::string_view(${op}::signature.name) == \"${op}\" &&\n"
                           "              std::string_view(${op}::signature.family) == \"${family}\");\n")
      foreach(backend x86 cuda)
        if(EXISTS ${root}/${backend}/${stem}.cpp OR EXISTS ${root}/${backend}/${stem}.cu)
          continue()
        endif()
        foreach(table IN LISTS tables_${backend})
          string(APPEND empty_tables "template <>\n"
            "KernelTable<${op}> kernel_table<${op}, Backend::${table}>() { return {}; }\n")
        endforeach()
      endforeach()
    endforeach()
  endforeach()
  list(JOIN operators ", " operators)
  file(CONFIGURE OUTPUT ${file} @ONLY CONTENT [[
#include "common/dispatch/kernel.h"
#include "common/dispatch/registry.h"
#include "tenon/tenon.h"

namespace tenon::detail {

@checks@
@empty_tables@
std::span<const RegistryEntry> builtin_operators() { return registry_of<@operators@>(); }

}  // namespace tenon::detail
]])
endfunction()
