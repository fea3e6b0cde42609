eccl_add_integration_test(test_docs.py Programs Settings)
