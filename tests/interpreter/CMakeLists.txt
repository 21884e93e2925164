tilewright_test(interpreter tw_graph)
