include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)
get_target_property(TENON_LIBRARY_TYPE tenon TYPE)

install(TARGETS tenon tenon_checker EXPORT TenonTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY dnn/include/tenon TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION ${config_dir})

configure_package_config_file(cmake/TenonConfig.cmake.in TenonConfig.cmake
                              INSTALL_DESTINATION ${config_dir})
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TenonConfig.cmake ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
              cmake/FindOneDNN.cmake
        DESTINATION ${config_dir})
