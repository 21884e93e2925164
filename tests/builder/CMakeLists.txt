tilewright_test(builder tw_builder)
