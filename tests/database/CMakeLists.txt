tilewright_test(database tw_database)
