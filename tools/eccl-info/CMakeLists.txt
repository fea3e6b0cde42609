add_executable(eccl-info host.c main.c)
target_link_libraries(eccl-info PRIVATE eccl::eccl)
eccl_install_client(eccl-info)
