tilewright_test(ir tw_ir)
