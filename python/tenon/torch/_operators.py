"""The operators that have a route. A test holds this list against the shim's own, which cannot be
read until the shim has been compiled."""

_NAMES = """
    __ilshift__ __irshift__ __lshift__ __rshift__ _adaptive_avg_pool2d
    _adaptive_avg_pool2d_backward _adaptive_avg_pool3d _adaptive_avg_pool3d_backward
    _addmm_activation _ctc_loss _ctc_loss_backward _embedding_bag_backward _foreach_abs
    _foreach_abs_ _foreach_add _foreach_add_ _foreach_cos _foreach_cos_ _foreach_div
    _foreach_div_ _foreach_erf _foreach_erf_ _foreach_exp _foreach_exp_ _foreach_log
    _foreach_log_ _foreach_maximum _foreach_maximum_ _foreach_minimum _foreach_minimum_
    _foreach_mul _foreach_mul_ _foreach_neg _foreach_neg_ _foreach_norm _foreach_reciprocal
    _foreach_reciprocal_ _foreach_rsqrt _foreach_rsqrt_ _foreach_sigmoid _foreach_sigmoid_
    _foreach_sin _foreach_sin_ _foreach_sqrt _foreach_sqrt_ _foreach_sub _foreach_sub_
    _foreach_tanh _foreach_tanh_ _fused_adam_ _fused_adamw_ _fused_sgd_ _grouped_mm
    _index_put_impl_ _log_softmax _log_softmax_backward_data _native_batch_norm_legit
    _scaled_dot_product_cudnn_attention _scaled_dot_product_cudnn_attention_backward
    _scaled_dot_product_efficient_attention _scaled_dot_product_efficient_attention_backward
    _scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_backward
    _scaled_dot_product_flash_attention_for_cpu
    _scaled_dot_product_flash_attention_for_cpu_backward _segment_reduce_backward _softmax
    _softmax_backward_data _unique2 _upsample_bicubic2d_aa _upsample_bicubic2d_aa_backward
    _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward _upsample_nearest_exact1d
    _upsample_nearest_exact1d_backward _upsample_nearest_exact2d
    _upsample_nearest_exact2d_backward _upsample_nearest_exact3d
    _upsample_nearest_exact3d_backward abs abs_ acos acos_ acosh acosh_ adaptive_max_pool2d
    adaptive_max_pool2d_backward adaptive_max_pool3d adaptive_max_pool3d_backward add add_
    addcmul addcmul_ addmm addmm_ addmv addmv_ affine_grid_generator all amax amin aminmax any
    argmax argmin asin asin_ asinh asinh_ atan atan2 atan2_ atan_ atanh atanh_ avg_pool2d
    avg_pool2d_backward avg_pool3d avg_pool3d_backward baddbmm baddbmm_
    binary_cross_entropy_with_logits bincount bitwise_and bitwise_and_ bitwise_left_shift
    bitwise_left_shift_ bitwise_not bitwise_not_ bitwise_or bitwise_or_ bitwise_right_shift
    bitwise_right_shift_ bitwise_xor bitwise_xor_ bmm bucketize cat ceil ceil_ clamp clamp_
    clamp_max clamp_max_ clamp_min clamp_min_ col2im constant_pad_nd convolution
    convolution_backward copy_ copysign copysign_ cos cos_ cosh cosh_ count_nonzero
    cudnn_batch_norm cudnn_batch_norm_backward cumprod cumprod_ cumsum cumsum_ div div_ elu elu_
    elu_backward embedding embedding_dense_backward eq erf erf_ erfc erfc_ erfinv erfinv_ exp
    exp2 exp2_ exp_ expm1 expm1_ fill_ flip floor floor_ floor_divide floor_divide_ fmod fmod_
    gather ge gelu gelu_ gelu_backward grid_sampler_2d grid_sampler_2d_backward gru gt
    hardsigmoid hardsigmoid_ hardsigmoid_backward hardswish hardswish_ hardswish_backward
    hardtanh hardtanh_ hardtanh_backward im2col index index_add index_add_ index_copy
    index_copy_ index_fill_ index_reduce index_reduce_ index_select isinf isnan le leaky_relu
    leaky_relu_ leaky_relu_backward lerp lerp_ linalg_vector_norm log log10 log10_ log1p log1p_
    log2 log2_ log_ log_sigmoid_backward log_sigmoid_forward logaddexp logical_and logical_and_
    logical_not logical_not_ logical_or logical_or_ logical_xor logical_xor_ logsumexp lstm lt
    masked_fill_ masked_select max max_pool2d_with_indices max_pool2d_with_indices_backward
    max_pool3d_with_indices max_pool3d_with_indices_backward maximum mean min minimum mish mish_
    mish_backward mm mul mul_ mv native_batch_norm native_batch_norm_backward native_group_norm
    native_group_norm_backward native_layer_norm native_layer_norm_backward ne neg neg_
    nll_loss2d_backward nll_loss2d_forward nll_loss_backward nll_loss_forward nonzero
    pixel_shuffle pixel_unshuffle pow pow_ prod reciprocal reciprocal_ reflection_pad1d
    reflection_pad1d_backward reflection_pad2d reflection_pad2d_backward reflection_pad3d
    reflection_pad3d_backward relu relu_ remainder remainder_ repeat_interleave
    replication_pad1d replication_pad1d_backward replication_pad2d replication_pad2d_backward
    replication_pad3d replication_pad3d_backward round round_ rsqrt rsqrt_ scatter scatter_
    scatter_add scatter_add_ scatter_reduce scatter_reduce_ searchsorted segment_reduce sgn sgn_
    sigmoid sigmoid_ sigmoid_backward sign sign_ silu silu_ silu_backward sin sin_ sinh sinh_
    softplus softplus_backward sort sqrt sqrt_ std std_mean sub sub_ sum take tan tan_ tanh
    tanh_ tanh_backward threshold_backward topk trunc trunc_ upsample_bicubic2d
    upsample_bicubic2d_backward upsample_bilinear2d upsample_bilinear2d_backward
    upsample_linear1d upsample_linear1d_backward upsample_nearest1d upsample_nearest1d_backward
    upsample_nearest2d upsample_nearest2d_backward upsample_nearest3d
    upsample_nearest3d_backward upsample_trilinear3d upsample_trilinear3d_backward var var_mean
    where zero_
"""

_QUANTIZING = """
    _fake_quantize_learnable_per_channel_affine _fake_quantize_learnable_per_channel_affine_backward
    _fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_tensor_affine_backward
    _fake_quantize_per_tensor_affine_cachemask_tensor_qparams
    fake_quantize_per_channel_affine_cachemask fake_quantize_per_tensor_affine_cachemask
"""

_OF_TORCHVISION = """
    _deform_conv2d_backward _roi_align_backward _roi_pool_backward deform_conv2d nms roi_align
    roi_pool
"""

OPERATORS = frozenset((_NAMES + _QUANTIZING + _OF_TORCHVISION).split())
"""The names of the operators of ATen and torchvision that are routed by default."""

RANDOM_OPERATORS = frozenset(
    {"_standard_gamma", "bernoulli_", "exponential_", "normal_", "poisson", "random_", "uniform_"}
)
"""These routes draw other numbers than PyTorch does from a seed, so `only` must name them."""
