tilewright_test(graph tw_graph)
