"""More architectures than zoo.py has: what users bring beyond the sample."""

import torch
from zoo import SEQ2SEQ, causal, from_nn, from_timm, from_torchvision, from_transformers, images, token_pairs

nn = torch.nn
TORCHVISION = "alexnet googlenet mnasnet0_5 mobilenet_v2 swin_v2_t"
TIMM = """
    beit_base_patch16_224 cait_xxs24_224 coat_tiny coatnet_nano_rw_224 convit_tiny convnextv2_atto crossvit_tiny_240
    davit_tiny deit_tiny_distilled_patch16_224 dla34 dm_nfnet_f0 eca_halonext26ts eca_botnext26ts_256 edgenext_xx_small
    efficientformerv2_s0 efficientvit_b0 efficientvit_m0 eva02_tiny_patch14_224 fastvit_t8 focalnet_tiny_srf
    gcvit_xxtiny ghostnetv2_100 gmlp_s16_224 hiera_tiny_224 hrnet_w18_small inception_next_atto lambda_resnet26t
    levit_128s mambaout_femto maxvit_nano_rw_256 mobilenetv4_conv_small mobilevitv2_050 mvitv2_tiny nest_tiny_jx
    nf_regnet_b0 pit_ti_224 poolformer_s12 pvt_v2_b0 regnetz_b16 repvit_m0_9 res2net50_14w_8s resnest14d resnetblur50
    rexnet_100 sequencer2d_s skresnet18 swinv2_cr_tiny_224 tiny_vit_5m_224 tnt_s_patch16_224 tresnet_m twins_svt_small
    volo_d1_224 xcit_nano_12_p16_224 resnetv2_50d_evos vit_relpos_small_patch16_224 tf_mixnet_s
"""
ENCODERS = """
    albert big_bird convbert deberta electra esm fnet ibert layoutlm longformer megatron-bert mobilebert mpnet
    nystromformer roformer xlm xlnet
"""
DECODERS = """
    bloom cohere ctrl falcon gemma gemma3_text glm gpt_bigcode granite mpt nemotron olmo2 opt persimmon phi qwen2
    stablelm starcoder2 xglm lfm2 openai-gpt
"""
EXPERTS = "qwen2_moe qwen3_moe olmoe granitemoe gpt_oss phimoe"
SEQ2SEQS = "marian mbart pegasus m2m_100 blenderbot-small"

MODELS = {
    **{f"tv-{name}": from_torchvision(name, 3, 96, 96) for name in TORCHVISION.split()},
    "tv-inception_v3": from_torchvision("inception_v3", 3, 128, 128, init_weights=False),
    "tv-maxvit_t": from_torchvision("maxvit_t", 3, 224, 224),
    "tv-lraspp": from_torchvision("lraspp_mobilenet_v3_large", 3, 96, 96, weights_backbone=None),
    "tv-s3d": from_torchvision("s3d", 3, 16, 224, 224),
    "tv-swin3d_t": from_torchvision("swin3d_t", 3, 4, 32, 32),
    **{f"timm-{name}": from_timm(name) for name in TIMM.split()},
    **{f"hf-{kind}": from_transformers(kind) for kind in ENCODERS.split()},
    **{f"hf-{kind}": causal(kind) for kind in DECODERS.split()},
    # Tracing unrolls their loop over the tokens, so only the batch is dynamic.
    **{f"hf-{kind}": causal(kind, dims=1) for kind in ("mamba", "falcon_mamba", "rwkv")},
    **{f"hf-{kind}": causal(kind, rotary_dim=8) for kind in ("gptj", "codegen")},
    **{
        f"hf-{kind}": causal(kind, num_experts=4, num_experts_per_tok=2, _experts_implementation="batched_mm")
        for kind in EXPERTS.split()
    },
    **{f"hf-{kind}": from_transformers(kind, token_pairs, **SEQ2SEQ) for kind in SEQ2SEQS.split()},
    **{f"hf-{kind}": from_transformers(kind, token_pairs, d_ff=96, num_decoder_layers=2) for kind in ("mt5", "longt5")},
    **{
        f"hf-{kind}": from_transformers(kind, images(3, 224, 224), 1)
        for kind in ("vit", "beit", "deit", "clip_vision_model", "convnext", "mobilenet_v2", "resnet")
    },
    **{
        f"hf-{kind}": from_transformers(kind, images(4000, name="input_values"), 1, conv_dim=[32] * 7)
        for kind in ("hubert", "wavlm", "wav2vec2-conformer", "data2vec-audio")
    },
    "nn-rnn": from_nn(lambda: nn.RNN(32, 24, 2, batch_first=True, bidirectional=True), 1),
    "nn-rnn-relu": from_nn(lambda: nn.RNN(32, 24, nonlinearity="relu", bias=False, batch_first=True), 1),
    "nn-lstm-projected": from_nn(lambda: nn.LSTM(32, 24, 2, proj_size=8, batch_first=True), 1),
}
