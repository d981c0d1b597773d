# The target `archive`: the command as one file, with the licence and the manual.

add_executable(standalone ${command_sources})
set_target_properties(standalone PROPERTIES OUTPUT_NAME pt2bridge RUNTIME_OUTPUT_DIRECTORY standalone)
target_link_libraries(standalone PRIVATE libpt2bridge)

set(name "pt2bridge-${PROJECT_VERSION}-${PT2BRIDGE_PLATFORM}")
set(papers README.md CHANGELOG.md LICENSE NOTICE)
list(TRANSFORM papers PREPEND "${PROJECT_SOURCE_DIR}/")
if(WIN32)
    set(packing cf "archive/${name}.zip" --format=zip)
else()
    set(packing czf "archive/${name}.tar.gz")
endif()
add_custom_target(archive
    COMMAND "${CMAKE_COMMAND}" -E rm -rf archive "${name}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory archive "${name}"
    COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:standalone> ${papers} "${name}"
    COMMAND "${CMAKE_COMMAND}" -E copy_directory "${PROJECT_SOURCE_DIR}/docs" "${name}/docs"
    COMMAND "${CMAKE_COMMAND}" -E tar ${packing} "${name}"
    VERBATIM)
