include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)
get_target_property(TENON_LIBRARY_TYPE tenon TYPE)

install(TARGETS tenon tenon_checker EXPORT TenonTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY dnn/include/tenon TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION ${config_dir})

# For pkg-config. A static library leaves its dependencies for the program to link, and a C program
# does not even link the C++ library by itself.
set(pc_libraries)
if(TENON_LIBRARY_TYPE STREQUAL STATIC_LIBRARY)
  if(TENON_WITH_X86)
    get_target_property(openmp OpenMP::OpenMP_CXX INTERFACE_LINK_LIBRARIES)
    list(APPEND pc_libraries $<TARGET_FILE:OneDNN::dnnl> ${openmp})
  endif()
  if(TENON_WITH_CUDA)
    list(APPEND pc_libraries $<TARGET_FILE:CUDA::cudart_static> -ldl -lrt)
  endif()
  list(APPEND pc_libraries -lstdc++ -lm -pthread)
endif()
list(JOIN pc_libraries " " pc_libraries)
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/tenon.pc.in tenon.pc.in @ONLY)
file(GENERATE OUTPUT tenon.pc INPUT ${PROJECT_BINARY_DIR}/tenon.pc.in)
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

configure_package_config_file(cmake/TenonConfig.cmake.in TenonConfig.cmake
                              INSTALL_DESTINATION ${config_dir})
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TenonConfig.cmake ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
              cmake/FindOneDNN.cmake
        DESTINATION ${config_dir})
