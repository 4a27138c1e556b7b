find_package(ZLIB REQUIRED)

add_executable(fashion_indexing fashion_indexing.cpp idx_file.cpp)
tenon_configure(fashion_indexing)
target_link_libraries(fashion_indexing PRIVATE Tenon::tenon ZLIB::ZLIB)
