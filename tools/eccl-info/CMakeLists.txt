add_executable(eccl-info check.c host.c link.c main.c report.c)
target_link_libraries(eccl-info PRIVATE eccl::eccl)
eccl_install_client(eccl-info)
