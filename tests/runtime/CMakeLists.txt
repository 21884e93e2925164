tilewright_test(runtime tw_runtime)
