tilewright_test(codegen tw_schedules tw_link tw_target tw_codegen)
