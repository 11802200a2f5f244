cmake_minimum_required(VERSION 3.20)
project(hairpin NONE)

# All that is missing in one message, so that one command mends it.
function(require)
    foreach(found IN LISTS ARGN)
        if(NOT ${found})
            message(FATAL_ERROR "Building Hairpin needs system packages:\n"
                "  apt install clang-19 gcc libbpf-dev libjansson-dev libmnl-dev libpcap-dev "
                "libxdp-dev libxxhash-dev pkg-config")
        endif()
    endforeach()
endfunction()

include(CheckLanguage)
check_language(C)
find_package(PkgConfig)
find_program(CLANG clang-19)
require(CMAKE_C_COMPILER PKG_CONFIG_FOUND CLANG)
enable_language(C)

option(HAIRPIN_CHECKS "Build for the tests, under sanitizers, and not for the wheel" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Werror -fno-semantic-interposition)
if(HAIRPIN_CHECKS)
    set(SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=all)
    add_compile_options(-g -O1 ${SANITIZERS} -fsanitize=fuzzer-no-link)
    add_link_options(${SANITIZERS})
endif()

pkg_check_modules(SYSTEM IMPORTED_TARGET libbpf libmnl jansson libxxhash)
pkg_check_modules(PCAP IMPORTED_TARGET libpcap)
pkg_check_modules(XDP IMPORTED_TARGET libxdp libbpf)
require(SYSTEM_FOUND PCAP_FOUND XDP_FOUND)

# The writers of the host's and the card's tables, which Python also calls.
file(GLOB LIBRARY_SOURCES CONFIGURE_DEPENDS cache-daemon/lib/*.c cache-daemon/card/*.c)
add_library(library OBJECT ${LIBRARY_SOURCES})
target_include_directories(library PUBLIC bpf cache-daemon)
target_link_libraries(library PUBLIC PkgConfig::SYSTEM m)

file(GLOB_RECURSE BPF_HEADERS CONFIGURE_DEPENDS bpf/*.h)
function(compile_bpf folder name)
    set(source ${PROJECT_SOURCE_DIR}/bpf/${folder}/${name}.bpf.c)
    add_custom_command(
        OUTPUT ${name}.bpf.o
        COMMAND ${CLANG} -O2 -g --target=bpfel -mcpu=v3 -Wall -Wextra -Werror ${ARGN}
            -fno-strict-aliasing -I${PROJECT_SOURCE_DIR}/bpf -I${PROJECT_SOURCE_DIR}/bpf/port/live
            -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -c ${source} -o ${name}.bpf.o
        DEPENDS ${source} ${BPF_HEADERS})
endfunction()

# The daemon has the monitor's object inside it. libbpf's BPF_PROG leaves a parameter unused.
compile_bpf(monitor monitor -Wno-unused-parameter)
set_source_files_properties(cache-daemon/ports/monitor.c PROPERTIES
    OBJECT_DEPENDS ${PROJECT_BINARY_DIR}/monitor.bpf.o
    COMPILE_DEFINITIONS MONITOR_OBJECT="${PROJECT_BINARY_DIR}/monitor.bpf.o")

file(GLOB DAEMON_SOURCES CONFIGURE_DEPENDS
    cache-daemon/daemon/*.c cache-daemon/mirror/*.c cache-daemon/netlink/*.c
    cache-daemon/ports/*.c cache-daemon/conntrack/*.c)
list(FILTER DAEMON_SOURCES EXCLUDE REGEX "/main.c$")
add_library(daemon STATIC ${DAEMON_SOURCES})
target_link_libraries(daemon PUBLIC library)

add_executable(hairpind cache-daemon/daemon/main.c)
target_link_libraries(hairpind daemon)

if(HAIRPIN_CHECKS)
    add_subdirectory(tests/cache_daemon/c)
    return()
endif()

add_library(hairpin SHARED)
target_link_libraries(hairpin PUBLIC library)

file(GLOB STUDY_SOURCES CONFIGURE_DEPENDS offload/study/*.c)
add_library(hairpin-study SHARED ${STUDY_SOURCES})
target_link_libraries(hairpin-study PRIVATE hairpin PkgConfig::PCAP)
set_target_properties(hairpin-study PROPERTIES INSTALL_RPATH $ORIGIN)

add_subdirectory(abi)
add_subdirectory(p4)

file(GLOB XSK_SOURCES CONFIGURE_DEPENDS traffic/xsk/*.c)
add_executable(hairpin-xsk ${XSK_SOURCES})
target_link_libraries(hairpin-xsk PkgConfig::XDP)

foreach(name bare driver fib fib_lookup rewrite router tester)
    compile_bpf(lab ${name})
    add_custom_target(${name} ALL DEPENDS ${name}.bpf.o)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.bpf.o DESTINATION hairpin_files/lab)
endforeach()

# DPDK is optional, so the program that times its tables is built when a benchmark needs it.
install(DIRECTORY traffic/lookups DESTINATION hairpin_files)
install(FILES bpf/lab/driver.h DESTINATION hairpin_files/lab)

install(TARGETS hairpind hairpin hairpin-study hairpin-xsk DESTINATION hairpin_files)
install(FILES cache-daemon/systemd/hairpin.service DESTINATION hairpin_files)
install(DIRECTORY p4/include p4/programs bpf offload/card traffic/scenarios
    DESTINATION hairpin_files PATTERN lab EXCLUDE PATTERN monitor EXCLUDE)
