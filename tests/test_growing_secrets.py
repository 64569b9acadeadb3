from stategate.masking import MASK, Mask, masked


def test_a_mask_that_grew_equals_a_new_one_and_leaves_the_earlier_alone():
    secrets = ("4111 1111 1111 1111", "2500.00", "ada@example.com", "4111 2222")
    text = "4111-1111-1111-1111 paid 2,500.00 to ada@exa… from 4111 2222"
    for count in (1, 2, 3, 4, 2, 1):
        shown = masked(text, secrets[:count])
        assert shown == Mask(secrets[:count])(text)
        assert shown.count(MASK) == count
