# Copies the compile commands in FROM to TO, less those that clang-tidy need not or cannot read.

file(READ ${FROM} commands)
string(REGEX REPLACE " -mmem(set|cpy)-strategy=[^ ]*" "" commands "${commands}") # They are GCC's.
string(JSON count LENGTH "${commands}")
math(EXPR last "${count} - 1")
set(kept)
foreach(i RANGE ${last})
  string(JSON entry GET "${commands}" ${i})
  if(NOT entry MATCHES "tenon_x86_(SSE4|AVX3)\\.dir|tenon_cuda\\.dir|tenon_common_emulated\\.dir")
    list(APPEND kept "${entry}")
  endif()
endforeach()
list(JOIN kept ",\n" text)
file(WRITE ${TO} "[${text}]\n")
