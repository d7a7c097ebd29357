"""The pool reuses an array's memory only after its last view is gone."""

from wsnsim.engine.kernel.buffers import BufferPool

SHAPE = (200, 600)


def test_a_released_buffer_is_reused_and_zeroed_on_request():
    pool = BufferPool()
    array = pool.allocate_array(SHAPE)
    array[:], address = 1, array.ctypes.data
    del array
    reused = pool.allocate_array(SHAPE[::-1], is_zeroed=True)
    assert reused.ctypes.data == address
    assert reused.shape == SHAPE[::-1]
    assert not reused.any()


def test_a_view_keeps_its_buffer_out_of_the_pool():
    pool = BufferPool()
    view = pool.allocate_array(SHAPE, is_zeroed=True).T[3:5]
    pool.allocate_array(SHAPE)[:] = 1
    assert not view.any()
