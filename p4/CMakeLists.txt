# The parser's tables, so that the first compilation need not compute them.
find_package(Python REQUIRED COMPONENTS Interpreter)

add_custom_target(parser_tables ALL
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${CMAKE_CURRENT_BINARY_DIR}/parser
    COMMAND Python::Interpreter -B -c
        "import sys, pathlib, hairpin_p4.parse.tables as t; t.store(pathlib.Path(sys.argv[1]))"
        ${CMAKE_CURRENT_BINARY_DIR}/parser
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/parser DESTINATION hairpin_files)

add_custom_target(descriptors ALL
    COMMAND ${CMAKE_COMMAND} -E env PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python
        ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/descriptors.py p4runtime.binpb
    VERBATIM)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/p4runtime.binpb DESTINATION hairpin_files)
