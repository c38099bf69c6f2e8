from storm import Storm


def test_the_invariants_outlast_one_fault_of_each_kind(lab, tmp_path):
    storm = Storm(lab, tmp_path, seed=1)
    assert storm.run(trials=80, faults=16, nap=1) == {} and storm.suffered.total() >= 14
