tilewright_test(link tw_compiler)
