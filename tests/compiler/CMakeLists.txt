tilewright_test(compiler tw_compiler)
