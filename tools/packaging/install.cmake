# What `cmake --install` and the .deb hold.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set_target_properties(shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
install(TARGETS pt2bridge)
install(TARGETS shared EXPORT pt2bridge INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES bridge/pt2bridge.h TYPE INCLUDE)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/pt2bridge")
install(EXPORT pt2bridge NAMESPACE pt2bridge:: FILE pt2bridge-config.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(pt2bridge-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/pt2bridge-config-version.cmake" DESTINATION "${package_folder}")

# Relative, since the prefix can still change when installing.
file(RELATIVE_PATH headers_from_library "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/pt2bridge.pc.in" pt2bridge.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/pt2bridge.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

add_custom_command(
    OUTPUT pt2bridge.1
    COMMAND "${CMAKE_COMMAND}" -DTOOL=$<TARGET_FILE:pt2bridge> -DVERSION=${PROJECT_VERSION}
            -P "${CMAKE_CURRENT_LIST_DIR}/man_page.cmake"
    DEPENDS pt2bridge "${CMAKE_CURRENT_LIST_DIR}/man_page.cmake" "${CMAKE_CURRENT_LIST_DIR}/pt2bridge.1.in")
add_custom_target(man_page ALL DEPENDS pt2bridge.1)
install(FILES "${PROJECT_BINARY_DIR}/pt2bridge.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES "${CMAKE_CURRENT_LIST_DIR}/completion.bash" RENAME pt2bridge
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install(FILES README.md CHANGELOG.md LICENSE NOTICE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The pt2bridge maintainers")
set(CPACK_PACKAGE_DESCRIPTION "Converts the archives of torch.export.save to ONNX and back without Python,\nand checks that two models are equivalent.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3)
include(CPack)
